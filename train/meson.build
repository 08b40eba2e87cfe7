subdir('data')
subdir('optimizers')
