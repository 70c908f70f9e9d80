from Cython.Build import cythonize
from setuptools import setup

import vicinal.api

setup(ext_modules=cythonize("mean_shift.pyx", include_path=[vicinal.api.get_include()]))
