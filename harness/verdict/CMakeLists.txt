lockstep_library(lockstep_verdict
  SOURCES describe.cpp finding.cpp finding_list.cpp json.cpp library_races.cpp names.cpp
          profile.cpp shell_words.cpp
  USES fmt::fmt nlohmann_json::nlohmann_json)
