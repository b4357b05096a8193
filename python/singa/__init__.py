"""Train and use neural networks with singa.

    job = singa.init(frame, target="churn")
    run = singa.train(job, out="runs/churn")
    probabilities = singa.load(run).predict(new_frame)

Data is a path, an array or a DataFrame. The package only passes it to libsinga, so its results are
those of the `singa` command, and its keyword arguments are that command's options.
"""

from singa import _progress
from singa._errors import Error, InputError, Notice, OutOfMemoryError
from singa._job import Job, Run, init, train
from singa._library import library as _library
from singa._model import Model, export, load

__version__: str = _library.SingaVersion().decode()

__all__ = [
    "Error",
    "InputError",
    "Job",
    "Model",
    "Notice",
    "OutOfMemoryError",
    "Run",
    "export",
    "init",
    "load",
    "train",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # As tracebacks and help() are to name them.

_progress.install()
