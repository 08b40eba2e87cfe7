# A user's Meson project. ./dev install-check copies the README's example and a wrap file beside it.
project('example', 'c')

executable('shared', 'example.c', dependencies: dependency('tapegrad-jemalloc'))
executable('static', 'example.c', dependencies: dependency('tapegrad', static: true))
