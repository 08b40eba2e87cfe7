install_headers('tapegrad.h', 'tapegrad.hpp')
install_subdir('tapegrad', install_dir: get_option('includedir'))
