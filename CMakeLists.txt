cmake_minimum_required(VERSION 3.22)
project(cgwarden VERSION 0.2.0 LANGUAGES CXX)

option(CGWARDEN_TESTS "Build the tests and benchmarks" OFF)
option(CGWARDEN_WERROR "Treat warnings as errors" OFF)
option(CGWARDEN_SELF_CONTAINED "Need no shared library of the system but glibc and libsystemd" OFF)
set(CGWARDEN_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
set(CGWARDEN_UNIT_DIR "lib/systemd/system" CACHE STRING "Where the systemd unit is installed")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2 -fstack-protector-strong")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Compiling each layer as one file reads the libraries' headers once, and takes a third of the time.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${CGWARDEN_WERROR}>:-Werror> -ffunction-sections -fdata-sections)
# GCC 12 sees faults that are not there in std::optional and std::string.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")
# In a unity build GCC takes each source file for a header.
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# libstdc++ asks for loops to be unrolled, which -Os declines.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)
if(CGWARDEN_SANITIZE)
  add_compile_options(-fsanitize=${CGWARDEN_SANITIZE} -fno-sanitize-recover=all -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${CGWARDEN_SANITIZE})
endif()

include(libraries/libraries.cmake)

# A layer sees its own folder and those of the layers that it links, so an include against the layers fails to build.
function(add_layer folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name}_layer STATIC ${sources})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view}/agent)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${view}/${folder} SYMBOLIC)
  target_include_directories(${name}_layer PUBLIC ${view})
  target_link_libraries(${name}_layer PUBLIC fmt_library ${ARGN})
endfunction()

add_layer(policy)
add_layer(cgroup kernel_libraries)

# Each folder of agent/ may use the rows before its own.
set(rows_above policy_layer cgroup_layer agent_libraries)
foreach(row base "config records" runtime discovery sampling watch enforce core "report control replay" app)
  separate_arguments(row)
  foreach(name ${row})
    add_layer(agent/${name} ${rows_above})
  endforeach()
  list(TRANSFORM row APPEND _layer)
  list(PREPEND rows_above ${row})
endforeach()
target_compile_definitions(core_layer PUBLIC CGWARDEN_VERSION="${PROJECT_VERSION}")

add_executable(cgwarden agent/app/main.cpp)
target_link_libraries(cgwarden PRIVATE app_layer CLI11::CLI11)
if(CGWARDEN_SELF_CONTAINED)
  make_self_contained(cgwarden)
endif()

# The agent keeps all of its code in memory, so what is off the sampling path is built small.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  foreach(name app config control core discovery enforce runtime)
    target_compile_options(${name}_layer PRIVATE -Os)
  endforeach()
  file(GLOB cold_sources agent/app/main.cpp agent/base/event_loop.cpp agent/report/metrics/endpoint.cpp
       agent/report/reporter.cpp agent/report/screens/*.cpp cgroup/systemd.cpp libraries/toml.cpp policy/explanation.cpp)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Os)
endif()

# Clang 14 cannot put that check on a coroutine.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set_property(SOURCE agent/report/metrics/endpoint.cpp agent/runtime/docker_api.cpp APPEND
               PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()

if(CGWARDEN_TESTS)
  add_subdirectory(tests)
endif()

include(GNUInstallDirs)
install(TARGETS cgwarden)
# At install time, since --prefix can still change where the binary goes.
install(CODE "
  cmake_path(APPEND CMAKE_INSTALL_PREFIX \"${CMAKE_INSTALL_BINDIR}\" OUTPUT_VARIABLE bindir)
  configure_file(\"${PROJECT_SOURCE_DIR}/systemd/cgwarden.service.in\" \"${PROJECT_BINARY_DIR}/units/cgwarden.service\" @ONLY)")
install(FILES ${PROJECT_BINARY_DIR}/units/cgwarden.service DESTINATION ${CGWARDEN_UNIT_DIR})
install(FILES packaging/man/cgwarden.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES packaging/man/cgwarden.toml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
install(FILES packaging/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME cgwarden)
install(DIRECTORY docs/ TYPE DOC)
install(FILES packaging/cgwarden.toml packaging/prometheus/alerts.yml packaging/grafana/dashboard.json
              packaging/kubernetes/daemonset.yaml DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)
