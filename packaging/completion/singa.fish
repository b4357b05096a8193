# Completion of the singa command in fish. The command itself says what may come next.

function __singa_choices
    set -l words (commandline --tokenize --current-process --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l program (string replace --regex '^~/' $HOME/ -- $words[1])
    type --query -- $program; or return
    $program __complete $words[2..-1] "$current" 2>/dev/null
end

complete singa --condition '__singa_choices | count >/dev/null' --no-files --arguments '(__singa_choices)'
