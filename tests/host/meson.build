shared_library = libraries.get_shared_lib()
exports = custom_target(output: 'exports.txt', capture: true,
                        command: [find_program('nm'), '-D', '--defined-only', '-j', shared_library])
defines = ['-DEXPORTS="@0@"'.format(exports.full_path()), '-DSHARED_LIBRARY="@0@"'.format(shared_library.full_path())]

# Few systems have a locale with a decimal comma ready, but many have the source of one.
locales = []
if fs.exists('/usr/share/i18n/locales/de_DE')
  locales = custom_target(output: 'comma', command: [
    find_program('localedef'), '--no-archive', '-i', 'de_DE', '-f', 'ISO-8859-1', meson.current_build_dir() / 'comma'])
  defines += '-DLOCALES="@0@"'.format(meson.current_build_dir())
endif

calls = counting_allocator + files('calls/arguments.c', 'calls/core.c', 'calls/elementwise.c', 'calls/fourier.c',
              'calls/images.c', 'calls/layers.c', 'calls/linear_algebra.c', 'calls/nn.c',
              'calls/probe.c', 'calls/products.c',
              'calls/programs.c', 'calls/reductions.c', 'calls/shapes.c', 'calls/solvers.c',
              'calls/test_calls.c', 'calls/train.c')
if get_option('io')
  calls += files('calls/io.c')
  defines += ['-DHAS_IO', '-DSCRATCH="@0@"'.format(meson.current_build_dir())]
endif

host = declare_dependency(compile_args: defines, dependencies: dependency('dl'))
# ASan's malloc stays locked in a child if another thread was in it at the fork. The other builds try such forks.
forks = declare_dependency(
  compile_args: '-DCAN_FORK_AMONG_THREADS=@0@'.format(not get_option('b_sanitize').contains('address')))
test_programs += [
  {'name': 'calls', 'sources': calls, 'dependencies': host, 'depends': exports},
  {'name': 'float_exceptions', 'sources': files('test_float_exceptions.c'), 'dependencies': samples},
  {'name': 'host', 'sources': files('model.c', 'test_host.c'), 'dependencies': host,
   'depends': [locales, shared_library]},
  {'name': 'huge', 'sources': files('test_huge.c')},
  {'name': 'objects', 'sources': files('test_objects.c')},
  {'name': 'openblas', 'sources': files('model.c', 'test_openblas.c'), 'dependencies': [host, forks],
   'depends': shared_library},
  {'name': 'out_of_memory', 'sources': files('model.c', 'test_out_of_memory.c') + counting_allocator,
   'dependencies': host},
  {'name': 'reports', 'sources': files('test_reports.c'), 'dependencies': host},
  {'name': 'threads', 'sources': files('model.c', 'test_threads.c'), 'dependencies': forks},
]

test('documented_code', find_program('python3'), protocol: 'tap', suite: 'docs', timeout: 1800,
     args: [files('compile_docs.py'), meson.project_source_root(), cc.cmd_array()])
