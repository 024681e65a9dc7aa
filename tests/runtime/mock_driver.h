// What the mock driver tells a test of each launch, through its variable `mock_on_launch`.
#pragma once

struct MockLaunch {
  const char* name;
  void** parameters;
  void* stream;
  unsigned grid[3], block[3], shared;
  int device, fromPtx, cooperative, dependent;
  const void* image;  // as it was given to be loaded
};
