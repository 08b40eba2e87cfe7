# The schema with the fields that later releases of ONNX added, so that tests can write files that have them.
newer_schema = configure_file(input: onnx_schema, output: 'newer.proto', capture: true, command: [
  find_program('sed'), '-e', '/^message NodeProto {/a repeated string future = 99;',
  '-e', '/^message NodeProto {/a optional string overload = 8;',
  '-e', '/^message NodeProto {/a repeated StringStringEntryProto metadata_props = 9;',
  '-e', '/^message FunctionProto {/a repeated AttributeProto attribute_proto = 11;',
  '-e', '/^message FunctionProto {/a optional string overload = 13;',
  '@INPUT@'])
encode = '@0@ --encode=onnx.ModelProto -I @1@ newer.proto'.format(protoc.full_path(), meson.current_build_dir())

# They have the library's objects, so that they share the static core with the rest of the tests.
onnx_objects = static_library('test_onnx', 'models.c', 'steps.c', counting_allocator, c_args: '-DENCODE="@0@"'.format(encode),
  objects: onnx_libraries.get_shared_lib().extract_all_objects(recursive: false),
  implicit_include_directories: false, dependencies: [test_support, messages_dep])
onnx_support = declare_dependency(link_with: onnx_objects,
                                  dependencies: [scratch, messages_dep.partial_dependency(compile_args: true)])

foreach name : ['control', 'loading', 'operators', 'standard', 'training']
  test_programs += {'name': 'onnx_' + name, 'sources': files(name + '.c'), 'dependencies': [onnx_support, samples]}
endforeach

# ./dev interop runs these a second time, with ONNX Runtime in place of our loader.
foreach name : ['loops', 'saving', 'sweep']
  test_programs += {'name': 'onnx_' + name, 'sources': files(name + '.c', 'own_runtime.c'),
                    'dependencies': [onnx_support, sweep]}
  executable(name + '_in_onnx_runtime', name + '.c', 'onnx_runtime.c', implicit_include_directories: false,
             dependencies: [test_support, onnx_support, sweep], build_by_default: false)
endforeach

test('onnx_schema', find_program('sh'), suite: 'onnx', args: [
  '-c', 'sed -f "$1" "$2" | grep -v "future = 99" | cmp - "$3"', 'sh', schema_edit[2], newer_schema, onnx_schema])
test('onnx_command', find_program('command.sh'), args: [onnx_command, encode, cc.cmd_array()],
     suite: 'onnx', timeout: 300)
