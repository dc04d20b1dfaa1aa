foreach name : ['service', 'stage']
  executable(
    name,
    name + '.cpp',
    override_options: [quick_optimization],
    dependencies: streamfile_dep,
  )
endforeach
