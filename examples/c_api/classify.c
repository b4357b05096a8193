/* Trains a classifier on a table that is in memory, and predicts with it.
 *
 *   cc classify.c $(pkg-config --cflags --libs singa) -o classify
 */

#include <signal.h>
#include <singa/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kRows = 600 };

static SingaStopFlag* stop;

static void Check(SingaStatus status) {
  if (status == SINGA_OK) return;
  fprintf(stderr, "%s\n", SingaLastError());
  exit(1);
}

static void OnInterrupt(int number) {
  (void)number;
  SingaStopFlagSet(stop);
}

static void OnStep(void* user, int64_t step, int64_t steps, double loss) {
  (void)user;
  if (step % 100 == 0) printf("step %ld of %ld: loss %.3f\n", (long)step, (long)steps, loss);
}

static void Train(void) {
  /* A parcel is late if it goes far, and by air only if it goes much further. */
  static double distance[kRows];
  static const char* mode[kRows];
  static const char* arrival[kRows];
  for (int i = 0; i < kRows; ++i) {
    distance[i] = i * 37 % 1000 + 0.5;
    mode[i] = i % 3 == 0 ? "air" : "road";
    arrival[i] = distance[i] > (i % 3 == 0 ? 800 : 400) ? "late" : "on time";
  }

  const SingaColumn columns[] = {{"distance", SINGA_FLOAT64, distance},
                                 {"mode", SINGA_TEXT, mode},
                                 {"arrival", SINGA_TEXT, arrival}};
  SingaData* table;
  SingaJob* job;
  Check(SingaDataFromColumns(columns, 3, kRows, &table));
  Check(SingaJobInit(table, "{\"target\": \"arrival\"}", NULL, &job));

  Check(SingaStopFlagCreate(&stop));
  signal(SIGINT, OnInterrupt);
  const SingaCallbacks callbacks = {.stop = stop, .on_step = OnStep};
  Check(SingaTrain(job, "{\"out\": \"runs/parcels\", \"resume\": true}", &callbacks, NULL));
  signal(SIGINT, SIG_DFL);
  SingaStopFlagFree(stop);
  SingaJobFree(job);
  SingaDataFree(table);
}

static void Predict(void) {
  SingaModel* model;
  Check(SingaModelLoad("runs/parcels", NULL, NULL, &model));

  const char* rows =
      "[{\"distance\": 600, \"mode\": \"road\"}, {\"distance\": 600, \"mode\": \"air\"}]";
  SingaData* data;
  SingaValues* result;
  int32_t classes[2];
  Check(SingaDataFromJson(rows, strlen(rows), &data));
  Check(SingaModelPredict(model, data, NULL, &result));
  Check(SingaModelChooseClasses(model, result, classes));
  for (int64_t row = 0; row < result->shape[0]; ++row) {
    const float* probabilities = result->values + row * result->shape[1];
    printf("class %d: late with %.2f\n", classes[row], probabilities[0]);
  }
  SingaValuesFree(result);
  SingaDataFree(data);
  SingaModelFree(model);
}

int main(void) {
  Train();
  Predict();
  return 0;
}
