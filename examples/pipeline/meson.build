pipeline_exe = executable('pipeline', 'main.cpp', dependencies: [streamfile_dep, json_dep])
