sources += files(
  'attention.c', 'convolutions.c', 'dense.c', 'layer.c', 'model.c', 'names.c', 'norms.c', 'recurrent.c',
  'training.c', 'write_steps.c',
)
