project(
  'vicinal',
  'c',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'b_ndebug=if-release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

# A working tree also holds caches and editors' files, which must stay out of the wheel.
list_strays = '''
from pathlib import Path
package = Path("src/vicinal")
for path in package.rglob("*"):
    if path.is_file() and path.suffix not in (".py", ".typed"):
        print(path.relative_to(package).as_posix())
'''
strays = run_command(py, '-c', list_strays, check: true).stdout().splitlines()

install_subdir(
  'src/vicinal',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: strays,
)
py.install_sources('src/vicinal/api/__init__.pxd', subdir: 'vicinal/api')
subdir('src/vicinal/_core')
