if cpp.get_id() == 'clang'
  executable(
    'fuzz',
    'file_target.cpp',
    'foreign_targets.cpp',
    'main.cpp',
    'replica_target.cpp',
    build_by_default: false,
    link_args: '-fsanitize=fuzzer',
    link_with: fake_machine_lib,
    include_directories: private_includes,
    dependencies: [streamfile_dep, fmt_dep],
  )
endif
