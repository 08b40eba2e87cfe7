sources += files(
  'accuracy.c', 'batch_norm.c', 'batcher.c', 'dropout.c', 'generator.c', 'label.c', 'plot.c', 'plot_svg.c',
  'progress.c', 'random_floats.c', 'random_integers.c', 'standardization.c',
)
subdir('optimizers')
if get_option('io')
  subdir('checkpoints')
endif
