# How other builds find the library: as a subproject, through pkg-config and through CMake.
meson.override_dependency('tapegrad', tapegrad_dep, static: false)
meson.override_dependency('tapegrad', declare_dependency(
  link_with: libraries.get_static_lib(), include_directories: public_includes, dependencies: library_deps),
  static: true)
meson.override_dependency('tapegrad-jemalloc',
                          declare_dependency(dependencies: tapegrad_dep, link_args: jemalloc_link_args))

if not meson.is_subproject()
  meson.add_dist_script('bundle/generate.py')
endif

pkgconfig = import('pkgconfig')
pkgconfig.generate(libraries.get_shared_lib(), name: 'Tapegrad', filebase: 'tapegrad',
                   description: 'Tensors with tape-based gradients')
pkgconfig.generate(name: 'Tapegrad on jemalloc', filebase: 'tapegrad-jemalloc', requires: 'tapegrad',
                   libraries: jemalloc_link_args, install_dir: get_option('libdir') / 'pkgconfig',
                   description: 'Tapegrad with jemalloc, for programs; a library linked so cannot be dlopened')

modules = []
foreach library_dep : library_deps
  if library_dep.type_name() == 'pkgconfig'
    modules += library_dep.name()
  endif
endforeach
cmake_values = {
  'VERSION': meson.project_version(),
  'SOVERSION': soversion,
  'LIBDIR': get_option('prefix') / get_option('libdir'),
  'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
  'MODULES': ' '.join(modules),
  'JEMALLOC': jemalloc_link_args[0],
}
foreach name : ['TapegradConfig.cmake', 'TapegradConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values,
                 install_dir: get_option('libdir') / 'cmake/Tapegrad')
endforeach
