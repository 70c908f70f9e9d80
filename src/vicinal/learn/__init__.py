"""Estimators built on the indexes, one subject a file."""

from vicinal.learn.old_pickles import add_old_modules

add_old_modules()
