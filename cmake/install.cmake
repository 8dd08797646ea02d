# lockstep finds the simulator from its own folder. So what is installed under lib/lockstep has the
# shape of the build folder, and bin/lockstep is a link into it. That folder is the Python package
# too, and is all that a wheel holds.
if(SKBUILD)
  set(private lockstep)
else()
  set(private lib/lockstep)
endif()

# CMake pads a search path that it means to rewrite with an empty entry, which is the working folder.
set(variants example paged-attention sampler)
set_target_properties(lockstep lockstep_worker ${variants} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(lockstep PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(lockstep_worker PROPERTIES INSTALL_RPATH $ORIGIN)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)
install(TARGETS lockstep RUNTIME DESTINATION ${private}/bin)
install(TARGETS lockstep_worker LIBRARY DESTINATION ${private}/lib)
install(DIRECTORY ${LOCKSTEP_SIMULATOR_FOLDER} DESTINATION ${private}/lib USE_SOURCE_PERMISSIONS)
install(TARGETS ${variants} LIBRARY DESTINATION ${private}/lib/variants)
install(DIRECTORY harness/python/lockstep/ DESTINATION ${private} PATTERN __pycache__ EXCLUDE)

# The CMake package, with which an outside project builds a variant.
install(DIRECTORY include DESTINATION ${private})
install(FILES cmake/lockstep-config.cmake cmake/variant.cmake DESTINATION ${private}/cmake)

# NVIDIA lets its runtime be redistributed, and the toolkit may lie under the build folder.
file(REAL_PATH ${CUDA_cudart_LIBRARY} real_runtime)
install(FILES ${real_runtime} DESTINATION ${private}/lib RENAME libcudart.so.13)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(CREATE_LINK ${real_runtime} ${PROJECT_BINARY_DIR}/lib/libcudart.so.13 SYMBOLIC)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME system)
install(FILES device/variants/example.cu device/variants/example.py
        DESTINATION share/doc/lockstep/examples)
file(CREATE_LINK ../${private}/bin/lockstep ${PROJECT_BINARY_DIR}/lockstep.link SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/lockstep.link DESTINATION bin RENAME lockstep)

install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/lockstep)
install(DIRECTORY docs examples DESTINATION share/doc/lockstep USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The lockstep developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
    "Checks a CUDA decode path against a CPU reference, bit for bit, with no GPU")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_STRIP_FILES ON)
include(CPack)
