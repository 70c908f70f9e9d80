# Without contraction every level rounds alike. Never add -march=native or -ffast-math.
c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing', '-fwrapv']
cython = meson.get_compiler('cython').cmd_array() + [
  '--depfile',
  '--fast-fail',
  '-I' + meson.project_source_root() / 'src',
  '-Xauto_pickle=False,binding=False,cdivision=True,cpow=True',
  # So that stubtest can compare the arguments.
  '-Xembedsignature=True,embedsignature.format=clinic',
] + get_option('cython_args')

cc = meson.get_compiler('c')
if cc.get_argument_syntax() != 'gcc' or (host_machine.system() == 'windows' and cc.get_id() == 'gcc')
  # MSVC lacks vector extensions, and GCC on Windows does not align its stack for AVX.
  error('vicinal needs GCC or Clang, and on Windows Clang: see docs/development.md')
endif
libm = cc.find_library('m', required: false)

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

# These hold no vector code, so one build serves every level.
scalar = [
  'base/cpu',
  'base/job',
  'metric/compiled',
  'pairs/containers',
  'pairs/offsets',
  'search/structure',
]
vectorised = [
  'base/gathering',
  'brute/arranging',
  'brute/encoding',
  'brute/gaps',
  'brute/packing',
  'brute/screen',
  'brute/slabs',
  'brute/tail',
  'grid/cell_sort',
  'grid/grid',
  'jobs/clustering',
  'jobs/donors',
  'jobs/normals',
  'learn/category_boxes',
  'learn/condensing',
  'learn/exhaustive',
  'metric/transforms',
  'pairs/counting',
  'pairs/listing',
  'search/kernels',
  'search/ordering',
  'search/search',
  'search/shortcut',
  'search/single',
  'search/zorder',
  'tree/bounding',
  'tree/kdtree',
  'tree/splitting',
]

only = get_option('level')
fs = import('fs')
foreach path : scalar + vectorised
  name = fs.name(path)
  folder = 'vicinal/_core' / fs.parent(path)
  # The C source is the same for every level, so Cython runs once.
  source = custom_target(
    input: path + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: cython + ['@INPUT@', '-o', '@OUTPUT@'],
  )
  builds = {}
  if path in scalar
    builds = {name: []}
  else
    foreach level, flags : levels + (name == 'screen' ? screen_levels : {})
      if not (only == '' or level in [only, only.replace('vnni', '').replace('dotprod', 'baseline')])
        continue
      elif level in levels or cc.has_multi_arguments(flags)
        builds += {name + '_' + level: flags}
      endif
    endforeach
  endif
  foreach module, flags : builds
    py.extension_module(
      module,
      source,
      c_args: c_args + flags,
      include_directories: 'base',
      dependencies: libm,
      install: true,
      subdir: folder,
    )
  endforeach
  py.install_sources(path + '.pyi', subdir: folder)
endforeach
