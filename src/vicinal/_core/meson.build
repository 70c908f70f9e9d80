# Without contraction every level rounds alike. Never add -march=native or -ffast-math.
c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing', '-fwrapv']
cython_args = [
  '-I' + meson.project_source_root() / 'src',
  '-Xauto_pickle=False,binding=False,cdivision=True,cpow=True',
  # So that stubtest can compare the arguments.
  '-Xembedsignature=True,embedsignature.format=clinic',
]

# cpu.pyx checks for exactly these features.
avx2 = ['-mavx2', '-mfma', '-mbmi', '-mbmi2']
avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512']
levels = {'baseline': []}
# These add only an instruction for dot products, so only the screen is built for them.
screen_levels = {}
if host_machine.cpu_family() == 'x86_64'
  levels += {'avx2': avx2, 'avx512': avx512}
  screen_levels = {'avx2vnni': avx2 + ['-mavxvnni'], 'avx512vnni': avx512 + ['-mavx512vnni']}
elif host_machine.cpu_family() == 'aarch64'
  screen_levels = {'dotprod': ['-march=armv8.2-a+dotprod']}
endif

shared = ['containers', 'cpu', 'job', 'measure', 'structure']
for_each_level = [
  'all_pairs',
  'binning',
  'bounding',
  'brute',
  'category_boxes',
  'cell_sort',
  'clusters',
  'condensing',
  'encoding',
  'gathering',
  'grid',
  'hashing',
  'kdtree',
  'kernels',
  'kmeans',
  'moments',
  'packing',
  'pairing',
  'screen',
  'search',
  'splitting',
  'transforms',
]

modules = {}
foreach name : shared
  modules += {name: [name, []]}
endforeach
foreach name : for_each_level
  foreach level, flags : levels
    modules += {name + '_' + level: [name, flags]}
  endforeach
endforeach
foreach level, flags : screen_levels
  if meson.get_compiler('c').has_multi_arguments(flags)
    modules += {'screen_' + level: ['screen', flags]}
  endif
endforeach

foreach module, recipe : modules
  py.extension_module(
    module,
    recipe[0] + '.pyx',
    c_args: c_args + recipe[1],
    cython_args: cython_args + ['--module-name', 'vicinal._core.' + module],
    include_directories: '.',
    install: true,
    subdir: 'vicinal/_core',
  )
endforeach

py.install_sources('__init__.py', subdir: 'vicinal/_core')
foreach name : shared + for_each_level
  py.install_sources(name + '.pyi', subdir: 'vicinal/_core')
endforeach
