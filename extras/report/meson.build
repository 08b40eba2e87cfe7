cold_sources += files('label.c', 'plot.c', 'plot_svg.c', 'progress.c')
