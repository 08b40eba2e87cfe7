foreach name, package : {'zlib': 'zlib', 'libzip': 'libzip', 'utf8proc': 'libutf8proc', 'iconv': 'iconv'}
  optional_deps += {name: dependency(package, required: get_option(name))}
endforeach
if cc.has_header('dlpack/dlpack.h', required: get_option('dlpack'))
  optional_deps += {'dlpack': declare_dependency()}
endif

sources += files('csv/cells.c', 'csv/csv.c', 'csv/number.c', 'csv/unicode.c', 'csv/values.c', 'streams/elements.c')
cold_sources += files(
  'checkpoints/checkpoint.c', 'checkpoints/layout.c', 'checkpoints/state_dict.c', 'csv/classes.c', 'csv/layout.c',
  'dlpack/dlpack.c', 'idx/idx.c', 'load.c', 'npy/load.c', 'npy/npz.c', 'npy/save.c', 'safetensors/header.c',
  'safetensors/json.c', 'safetensors/load.c', 'safetensors/save.c', 'streams/archive.c', 'streams/catalog.c',
  'streams/encoding.c', 'streams/formats.c', 'streams/sink.c', 'streams/source.c', 'streams/system_error.c',
  'streams/views.c', 'torch/pickle.c', 'torch/spelling.c', 'torch/torch.c',
)
