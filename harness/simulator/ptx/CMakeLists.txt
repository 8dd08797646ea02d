lockstep_library(lockstep_sim_ptx
  SOURCES body_parser.cpp declaration.cpp fat_binary.cpp lexer.cpp scopes.cpp unit_parser.cpp
  USES fmt::fmt PkgConfig::lz4 PkgConfig::zstd)
target_compile_options(lockstep_sim_ptx PRIVATE -O2)
