subdir('data')
subdir('optimizers')
if get_option('io')
  subdir('checkpoints')
endif
subdir('report')
