service_exes = []
foreach name : ['service', 'stage']
  service_exes += executable(
    name,
    name + '.cpp',
    override_options: [quick_optimization],
    dependencies: streamfile_dep,
  )
endforeach

executable(
  'without-assertions',
  'without_assertions.cpp',
  override_options: ['optimization=0'],
  include_directories: private_includes,
)
