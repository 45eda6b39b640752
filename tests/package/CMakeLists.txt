# Tests of the project as others meet it: its documentation, installed, and inside their builds.

add_test(NAME package.docs_quote_the_examples
         COMMAND ${CMAKE_COMMAND} -D ROOT=${PROJECT_SOURCE_DIR}
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/quotations.cmake)
add_test(NAME package.includes_point_down COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/layers)

# A library with sanitizers is not one to ship, and links only to programs that have them too.
if(NOT GRADINE_INSTALL OR GRADINE_SANITIZED OR NOT BUILD_SHARED_LIBS)
  return()
endif()

# Other builds also export the constants that an optimiser would have folded.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  set(libraries gradine gradine_io gradine_tasks)
  foreach(optional IN ITEMS gradine_mpi gradine_cuda gradine_opencl)
    if(TARGET ${optional})
      list(APPEND libraries ${optional})
    endif()
  endforeach()
  list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:\\0>")
  set(symbols ${CMAKE_COMMAND} -E env NM=${CMAKE_NM} ${PROJECT_SOURCE_DIR}/scripts/symbols)
  add_test(NAME package.exports_what_abi_lists COMMAND ${symbols} ${libraries})
  add_custom_target(symbols COMMAND ${symbols} --update ${libraries} VERBATIM)
endif()

cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_folder)
set(environment
    SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} WORK=${CMAKE_CURRENT_BINARY_DIR}/work
    VERSION=${PROJECT_VERSION} BINDIR=${CMAKE_INSTALL_BINDIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
    OPENMP=${GRADINE_OPENMP} UNITY=${GRADINE_UNITY}
    CXX=${CMAKE_CXX_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR})

set(after_install program_runs library_is_lean find_package pkg_config
                  another_standard_library_does_not_link)
foreach(name IN ITEMS install ${after_install} add_subdirectory add_subdirectory_core_only
                      missing_packages_are_named static_archives)
  add_test(NAME package.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${name})
  set_tests_properties(package.${name} PROPERTIES ENVIRONMENT "${environment}"
                       ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${cmake_folder})
endforeach()

list(TRANSFORM after_install PREPEND package.)
set_tests_properties(package.install PROPERTIES FIXTURES_SETUP installed)
set_tests_properties(${after_install} PROPERTIES FIXTURES_REQUIRED installed)
