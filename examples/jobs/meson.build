jobs_exe = executable('jobs', 'main.cpp', dependencies: [streamfile_dep, json_dep])
