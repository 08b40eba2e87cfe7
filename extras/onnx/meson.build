has_onnx = false
protobuf = dependency('libprotobuf-c', required: get_option('onnx'))
protoc = find_program('protoc-c', required: get_option('onnx'))
onnx_schema = get_option('onnx_schema')
if not get_option('onnx').require(fs.is_file(onnx_schema), error_message: 'there is no ' + onnx_schema).allowed()
  subdir_done()
endif
has_onnx = protobuf.found() and protoc.found()
if not has_onnx
  subdir_done()
endif

# At configure time, so that the linter finds the header, which comes with the source.
schema_edit = [find_program('sed'), '-f', files('schema.sed')]
onnx_schema = configure_file(input: onnx_schema, output: 'onnx.proto', capture: true, command: schema_edit + '@INPUT@')
generated = configure_file(input: onnx_schema, output: 'onnx.pb-c.c', command: [
  protoc, '--c_out', meson.current_build_dir(), '-I', meson.current_build_dir(), meson.current_build_dir() / 'onnx.proto'])
messages_dep = declare_dependency(
  link_whole: static_library('onnx_messages', generated, dependencies: protobuf, gnu_symbol_visibility: 'hidden'),
  compile_args: ['-isystem', meson.current_build_dir()], dependencies: protobuf)

onnx_libraries = both_libraries('tapegrad-onnx',
  'file/messages.c', 'file/tensors.c',
  'graph/builder.c', 'graph/control.c', 'graph/layers.c', 'graph/loader.c', 'graph/names.c', 'graph/order.c',
  'graph/run.c', 'graph/slots.c', 'graph/support.c',
  'operators/attention.c', 'operators/elementwise.c', 'operators/indexing.c', 'operators/norms.c',
  'operators/operator.c', 'operators/products.c', 'operators/quantized.c', 'operators/random.c',
  'operators/recurrent.c', 'operators/reductions.c', 'operators/resizing.c', 'operators/sampling.c',
  'operators/sequences.c', 'operators/shapes.c', 'operators/signals.c', 'operators/windows.c',
  'save/evaluate.c', 'save/formulas.c', 'save/layers.c', 'save/loops.c', 'save/moves.c', 'save/recurrent.c',
  'save/reductions.c', 'save/save.c', 'save/writer.c',
  'onnx.c',
  get_option('io') ? [] : ['../files/streams/sink.c', '../files/streams/system_error.c'], # which that core lacks
  c_args: library_args, implicit_include_directories: false, include_directories: includes,
  dependencies: [tapegrad_dep, messages_dep, libm, dependency('threads')], gnu_symbol_visibility: 'hidden',
  version: meson.project_version(), soversion: soversion,
  install: true)
alias_target('onnx-library', onnx_libraries.get_shared_lib())
tapegrad_onnx_dep = declare_dependency(link_with: onnx_libraries.get_shared_lib(), dependencies: tapegrad_dep)
meson.override_dependency('tapegrad-onnx', tapegrad_onnx_dep)

import('pkgconfig').generate(name: 'tapegrad-onnx', description: 'ONNX models, in and out of Tapegrad',
  libraries: ['-L${libdir}', '-ltapegrad-onnx'], requires: 'tapegrad', requires_private: protobuf)

# What follows reads or writes the core's own files.
if not get_option('io')
  subdir_done()
endif
onnx_command = executable('tapegrad-onnx', 'command/export.c', 'command/main.c', c_args: library_args,
                          include_directories: includes, dependencies: tapegrad_onnx_dep,
                          install_rpath: '$ORIGIN/..' / get_option('libdir'), install: true)
if meson.is_subproject()
  subdir_done()
endif
if get_option('examples')
  test('fine_tune', executable('fine_tune', '../../examples/fine_tune.c', dependencies: tapegrad_onnx_dep),
       suite: 'examples')
endif
foreach name : ['time_model', 'try_model']
  executable(name, '../../tools/onnx' / name + '.c', dependencies: [tapegrad_onnx_dep, libm], build_by_default: false)
endforeach
