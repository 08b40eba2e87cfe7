sources += files('accuracy.c', 'label.c', 'plot.c', 'plot_svg.c', 'progress.c')
