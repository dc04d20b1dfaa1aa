foreach name : ['service', 'stage']
  executable(
    name,
    name + '.cpp',
    override_options: ['optimization=1'],
    dependencies: streamfile_dep,
  )
endforeach
