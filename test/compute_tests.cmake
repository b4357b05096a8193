singa_add_tests(compute_tests core ops backend net layers train)
