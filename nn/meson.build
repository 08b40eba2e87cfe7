sources += files(
  'attention.c', 'convolutions.c', 'dense.c', 'layer.c', 'model.c', 'names.c', 'norms.c', 'recurrent.c',
  'training.c',
)
if get_option('io')
  cold_sources += files('state_dict.c')
endif
