# Without contraction every level rounds alike. Never add -march=native or -ffast-math.
c_args = ['-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing', '-fwrapv']
cythonize = find_program(meson.project_source_root() / 'scripts/cythonize.py')
cython_args = [
  '--fast-fail',
  '-I' + meson.project_source_root() / 'src',
  '-Xauto_pickle=False,binding=False,cdivision=True,cpow=True',
  # So that stubtest can compare the arguments.
  '-Xembedsignature=True,embedsignature.format=clinic',
]
if get_option('b_sanitize') != 'none'
  cython_args += '-Xboundscheck=True,initializedcheck=True,nonecheck=True'
endif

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
  'search/kernels',  # It takes the longest, so it starts first.
  'base/gathering',
  'brute/gaps',
  'brute/packing',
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
  'screen/arranging',
  'screen/encoding',
  'screen/screen',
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
if only == 'runnable'
  # AVX-512 is the one level that takes long to build and that many CPUs lack.
  only = ''
  if 'avx512' in levels and cc.get_define('__AVX512F__', args: '-march=native') == ''
    levels = {'baseline': [], 'avx2': avx2}
    screen_levels = {'avx2vnni': screen_levels['avx2vnni']}
  endif
endif
fs = import('fs')
modules = vectorised + scalar

# The C source is the same for every level, so Cython runs once for each module. A few processes
# share the modules, and changing one module translates the others of its process again.
processes = 4
sources = {}
foreach first : range(processes)
  inputs = []
  outputs = []
  foreach place : range(first, modules.length(), processes)
    inputs += modules[place] + '.pyx'
    outputs += fs.name(modules[place]) + '.c'
  endforeach
  translated = custom_target(
    input: inputs,
    output: outputs,
    depfile: outputs[0] + '.dep',
    command: [cythonize, '@OUTDIR@', cython_args, '@INPUT@'],
  )
  foreach place : range(outputs.length())
    sources += {outputs[place]: translated[place]}
  endforeach
endforeach

foreach path : modules
  name = fs.name(path)
  folder = 'vicinal/_core' / fs.parent(path)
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
      sources[name + '.c'],
      c_args: c_args + flags,
      include_directories: 'base',
      dependencies: libm,
      install: true,
      subdir: folder,
    )
  endforeach
  py.install_sources(path + '.pyi', subdir: folder)
endforeach
