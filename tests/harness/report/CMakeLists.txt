lockstep_test(report_test SOURCES report_test.cpp USES lockstep_report)
