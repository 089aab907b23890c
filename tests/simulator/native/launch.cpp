// The entry point through which Python runs a kernel.
#include <stdio.h>

#include "runtime.h"

namespace simt {

Launch* launch;

// Returns null, or what went wrong.
SIMT_API const char* simt_launch(Launch* request) {
  launch = request;
  const char* failure = run_guarded([] {
    if (launch->check_races) {
      forget_accesses();
      forget_shared_accesses();
    }
    forget_traffic();
    place_dynamic_shared();
    run_grid();
  });
  const Size overrun = repair_global_canaries();
  if (failure || !overrun) return failure;
  static char report[100];
  snprintf(report, sizeof report, "out-of-bounds write next to an allocation of %zu bytes",
           overrun);
  return report;
}

}  // namespace simt
