executable('reference', 'reference.c', dependencies: internal_dep, build_by_default: false)
