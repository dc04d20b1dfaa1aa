# A cross build cannot ask the tools for their help, and has no man pages.
if not meson.can_run_host_binaries()
  subdir_done()
endif

foreach tool : [ssdump_exe, ssctl_exe, ssbench_exe]
  custom_target(
    output: tool.name() + '.1',
    command: [find_program('from_help.py'), tool],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endforeach
