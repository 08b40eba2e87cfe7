subdir('optimizers')
