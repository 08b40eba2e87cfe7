install_headers('tapegrad.h')
install_subdir('tapegrad', install_dir: get_option('includedir'))
