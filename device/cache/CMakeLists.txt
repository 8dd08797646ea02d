lockstep_library(lockstep_cache
  SOURCES audit.cpp kv_pool.cpp page_manager.cpp page_order.cpp page_pool.cpp page_store.cpp
          prefix_cache.cpp transfer.cpp views.cpp
  USES lockstep_runtime lockstep_model fmt::fmt)
