# The Python package's compiled files. pyproject.toml installs their component, `python`.
#
# This is a part of the whole project, as `pip install` builds it, or a project of its own that
# packages an installed Gradine, as scripts/wheel does.
if(NOT TARGET gradine::gradine)
  cmake_minimum_required(VERSION 3.25)
  project(gradine_python LANGUAGES CXX)
  include(GNUInstallDirs)
  include(../cmake/settings.cmake)
  find_package(gradine REQUIRED COMPONENTS tasks)
  find_program(program gradine REQUIRED NO_DEFAULT_PATH PATHS ${gradine_ROOT}/bin)
  # Such a wheel is passed on, with other projects' code in it. scripts/notices gathers these.
  install(DIRECTORY ${gradine_ROOT}/notices DESTINATION ${SKBUILD_METADATA_DIR}/licenses
          COMPONENT python)
else()
  set(program $<TARGET_FILE:gradine_cli>)
endif()

# The last is set only for a wheel of the stable ABI. Without it, nanobind ignores STABLE_ABI.
find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
if(NOT Python_FOUND)
  message(FATAL_ERROR "Gradine's module needs Python's headers. On Debian, run:\n"
                      "  apt-get install python3-dev\n")
endif()
find_package(nanobind CONFIG REQUIRED)

gradine_sources(sources binding)
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
# The project's warnings are not for nanobind's own sources.
foreach(library IN ITEMS nanobind-static nanobind-static-abi3)
  if(TARGET ${library})
    target_compile_options(${library} PRIVATE -w)
  endif()
endforeach()
target_link_libraries(_core PRIVATE gradine::tasks)
set_target_properties(_core PROPERTIES UNITY_BUILD ON INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
# RPATH, unlike RUNPATH, lets the interpreter's own count too. Under conda that finds the newer
# libstdc++ that PyTorch will need, if it is imported later.
target_link_options(_core PRIVATE LINKER:--disable-new-dtags)

# The function for each operator is made from the schemas of the library that goes with it.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_target(
  generated_python ALL
  COMMAND ${CMAKE_COMMAND} -E env
          --modify LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:gradine::gradine>
          ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/generate.py $<TARGET_FILE_DIR:_core>
          ${generated}
  DEPENDS _core
  VERBATIM)

install(DIRECTORY ${generated}/ DESTINATION gradine COMPONENT python)
install(TARGETS _core LIBRARY DESTINATION gradine COMPONENT python)
install(PROGRAMS ${program} DESTINATION gradine/bin COMPONENT python)
# A wheel holds no links, so each library goes once, under the name that the loader asks for.
foreach(library IN ITEMS gradine::gradine gradine::io gradine::tasks)
  install(FILES $<TARGET_FILE:${library}> RENAME $<TARGET_SONAME_FILE_NAME:${library}>
          DESTINATION gradine/${CMAKE_INSTALL_LIBDIR} COMPONENT python)
endforeach()
install(FILES $<TARGET_FILE_DIR:gradine::gradine>/libgradine_cuda.so OPTIONAL
        DESTINATION gradine/${CMAKE_INSTALL_LIBDIR} COMPONENT python)
