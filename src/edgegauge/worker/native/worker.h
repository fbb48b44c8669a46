/* A worker's answers to requests. It obeys, and decides nothing. */
#pragma once

#include "adapter.h"

_Noreturn void serve(const Adapter *chosen, const char *library);
