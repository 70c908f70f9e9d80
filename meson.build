project(
  'vicinal',
  'c',
  'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/vicinal',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_core'],
)
subdir('src/vicinal/_core')
