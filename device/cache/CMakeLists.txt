lockstep_library(lockstep_cache
  SOURCES kv_pool.cpp page_order.cpp transfer.cpp views.cpp
  USES lockstep_runtime lockstep_model fmt::fmt)
