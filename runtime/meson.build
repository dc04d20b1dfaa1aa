public_includes += include_directories('include')
library_sources += files(
  'state/entries.cpp',
  'state/lineage.cpp',
  'state/range_set.cpp',
  'subscriptions.cpp',
)
