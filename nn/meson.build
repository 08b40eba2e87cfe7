sources += files('dense.c', 'layer.c', 'names.c', 'write_steps.c')
cold_sources += files('attention.c', 'convolutions.c', 'model.c', 'norms.c', 'recurrent.c', 'training.c')
