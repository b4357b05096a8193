/* singa's C API, for C99 and for any language that can call C. docs/c-api.md has an example, and
 * lists the options.
 *
 * Errors. A function that can fail returns a SingaStatus, and SingaLastError then has the message.
 * It leaves null in its output and changes no handle. No exception leaves a function, and no
 * callback may throw one or jump out.
 *
 * Texts are UTF-8 and end in a zero byte. `options` is a JSON object, or null for the defaults. Its
 * keys are the options of the singa command with "_" for "-", and an unknown key is an error.
 *
 * Ownership. What a function returns through its last argument is yours, and has a Free function,
 * which accepts null. Arguments are needed only during the call, except for the values of a
 * SingaData.
 *
 * Threads. Any threads may use a handle at once, except to free it or in SingaJobSetData.
 *
 * Later versions add functions and options, and change none of these functions or structs. */

#ifndef SINGA_C_API_H_
#define SINGA_C_API_H_

#include <stddef.h>
#include <stdint.h>

#include "singa/core/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using,performance-enum-size,readability-identifier-naming): this is C.
 */

typedef enum SingaStatus {
  SINGA_OK = 0,
  SINGA_FAILED = 1,    /* As for a full disk, or a worker that has died. It may work next time. */
  SINGA_BAD_INPUT = 2, /* The job, model, data or an argument is wrong. */
  SINGA_OUT_OF_MEMORY = 3,
  SINGA_STOPPED = 4 /* The stop flag has ended the call. */
} SingaStatus;

/* As in "2.0.0". The text lasts for good. */
SINGA_API const char* SingaVersion(void);
/* The message of this thread's last failure. It lasts until the thread's next one. */
SINGA_API const char* SingaLastError(void);
SINGA_API void SingaTextFree(char* text);

/* ---- Data ---- */

typedef enum SingaType {
  SINGA_FLOAT32 = 0,
  SINGA_FLOAT64 = 1,
  SINGA_FLOAT16 = 2,
  SINGA_INT8 = 3,
  SINGA_INT16 = 4,
  SINGA_INT32 = 5,
  SINGA_INT64 = 6,
  SINGA_UINT8 = 7,
  SINGA_UINT16 = 8,
  SINGA_UINT32 = 9,
  SINGA_UINT64 = 10,
  SINGA_BOOL = 11,       /* One byte each. */
  SINGA_TEXT = 12,       /* Each is a `const char*`. */
  SINGA_PACKED_TEXT = 13 /* The texts follow each other, each with its zero byte. */
} SingaType;

/* One column of a table. NaN, a null pointer and an empty text are missing values. Dates are texts.
 */
typedef struct SingaColumn {
  const char* name;
  int32_t type; /* A SingaType. */
  const void* values;
} SingaColumn;

/* A dense array whose first axis counts the samples. */
typedef struct SingaTensor {
  const char*
      name;     /* As in an .npz file: "x", "y" or that of a field. Null if it is the only one. */
  int32_t type; /* A SingaType. Only labels may be texts, which name their classes. */
  const void* values;
  int32_t rank;
  const int64_t* shape;
  int32_t column_major; /* 0 for C's order, and 1 for Fortran's. */
} SingaTensor;

typedef struct SingaBytes {
  const void* bytes;
  size_t size;
} SingaBytes;

/* Samples to train on, test on or predict for. It copies names and shapes, but no values, texts or
 * images. Those must stay until it is freed, and any job that was given it. A job refuses data
 * that has changed since. */
typedef struct SingaData SingaData;

/* Files or folders, as the singa command takes them. Only a prediction takes more than one. */
SINGA_API SingaStatus SingaDataFromFiles(const char* const* paths, size_t count, SingaData** data);
SINGA_API SingaStatus SingaDataFromColumns(const SingaColumn* columns, size_t count, int64_t rows,
                                           SingaData** data);
/* Rows of a table, chats or fields as JSON objects, one after another or in an array. */
SINGA_API SingaStatus SingaDataFromJson(const char* json, size_t size, SingaData** data);
SINGA_API SingaStatus SingaDataFromTensors(const SingaTensor* tensors, size_t count,
                                           SingaData** data);
/* These two are only for predicting. `seconds` is null, or has the other text of each pair. */
SINGA_API SingaStatus SingaDataFromTexts(const char* const* texts, const char* const* seconds,
                                         size_t count, SingaData** data);
/* Each is the content of an image file, such as a JPEG. */
SINGA_API SingaStatus SingaDataFromImages(const SingaBytes* images, size_t count, SingaData** data);
SINGA_API void SingaDataFree(SingaData* data);

/* ---- Watching and stopping ---- */

/* Once it is set, training saves a checkpoint and returns, and generating returns the text so far.
 * A download, a prediction and a test that generates fail with SINGA_STOPPED. */
typedef struct SingaStopFlag SingaStopFlag;

SINGA_API SingaStatus SingaStopFlagCreate(SingaStopFlag** flag);
/* Any thread, callback or signal handler may call it. */
SINGA_API void SingaStopFlagSet(SingaStopFlag* flag);
SINGA_API void SingaStopFlagFree(SingaStopFlag* flag);

/* Any member may be null, and so may a pointer to it. The functions are called one at a time, but
 * not always on the calling thread, and their texts last as long as the call. They must not use the
 * job or model that calls them. */
typedef struct SingaCallbacks {
  void* user; /* The first argument of each function. */
  const SingaStopFlag* stop;
  /* Gets what the user should know, such as that new data is unlike the training data. */
  void (*on_notice)(void* user, const char* notice);
  /* Is called after each training step, with the loss of its batch. */
  void (*on_step)(void* user, int64_t step, int64_t steps, double loss);
  /* Gets each line of the run's metrics.jsonl. */
  void (*on_report)(void* user, const char* json);
  /* Gets generated text as it comes, in whole characters. */
  void (*on_text)(void* user, const char* text);
} SingaCallbacks;

/* Where the progress of training, downloads and checks of images goes. singa prints nothing itself.
 * Several threads may call the functions at once, and none may be null. */
typedef struct SingaDisplay {
  void* user;
  /* Removes the bar, if there is one, and adds a line. */
  void (*print)(void* user, const char* line);
  /* Shows a bar in the place of the last one. An empty one removes the last. */
  void (*draw_bar)(void* user, const char* bar);
  /* Returns how many characters a line has room for, or 0 for no bars. */
  int32_t (*columns)(void* user);
} SingaDisplay;

/* Sets the display of the whole process, or with null none. It copies the struct. Calls that are
 * under way keep the earlier one. */
SINGA_API SingaStatus SingaSetDisplay(const SingaDisplay* display);

/* ---- Jobs and training ---- */

typedef struct SingaJob SingaJob;

/* Reads all the data and makes a job that suits it, as `singa init` does. */
SINGA_API SingaStatus SingaJobInit(const SingaData* data, const char* options,
                                   const SingaCallbacks* callbacks, SingaJob** job);
SINGA_API SingaStatus SingaJobFromFile(const char* path, SingaJob** job);
SINGA_API SingaStatus SingaJobFromText(const char* text, SingaJob** job);
/* Has an input layer, such as "data" or "data@test", read that data. A table needs a kTableInput,
 * tensors a kArrayInput, and JSON a kTableInput, kTextInput or kJsonInput. */
SINGA_API SingaStatus SingaJobSetData(SingaJob* job, const char* input, const SingaData* data);
/* The job file, and what SingaJobInit has inferred, one finding on each line. Both last as long as
 * the job. */
SINGA_API const char* SingaJobText(const SingaJob* job);
SINGA_API const char* SingaJobFindings(const SingaJob* job);
SINGA_API void SingaJobFree(SingaJob* job);

/* Trains, and writes the run folder. `result` may be null, or gets what `singa train --json`
 * prints. A run that was stopped is SINGA_OK, with "finished": false. */
SINGA_API SingaStatus SingaTrain(const SingaJob* job, const char* options,
                                 const SingaCallbacks* callbacks, char** result);

/* ---- Models ---- */

typedef struct SingaModel SingaModel;

/* `model` is a model file, a run folder, a folder with a config.json, or "hf:OWNER/NAME". The model
 * keeps `on_notice` and `user`, and calls that function for as long as it lives. */
SINGA_API SingaStatus SingaModelLoad(const char* model, const char* options,
                                     const SingaCallbacks* callbacks, SingaModel** loaded);
/* The same for the content of a model file. */
SINGA_API SingaStatus SingaModelFromBytes(const void* bytes, size_t size, const char* options,
                                          const SingaCallbacks* callbacks, SingaModel** loaded);
SINGA_API void SingaModelFree(SingaModel* model);

/* Returns what the model reads and predicts, with its classes and columns, as JSON. */
SINGA_API SingaStatus SingaModelDescribe(const SingaModel* model, char** json);

/* A result for each sample, in the order of the data. Only singa makes one. */
typedef struct SingaValues {
  float* values; /* Row-major. You may change them. */
  int64_t size;  /* How many there are. */
  int32_t rank;
  const int64_t* shape; /* The first axis counts the samples. */
  /* Null, unless the samples' results differ in length. It then has the size of the second axis for
   * each sample, and `values` has no padding. */
  const int64_t* lengths;
  /* For data from files, the image or the file that each sample is from. */
  const char* const* sources;
} SingaValues;

/* Prepares the samples as training did, and returns probabilities, or values in the targets' units.
 * A row that cannot be read fails the call, so that no result stands in another's place.
 */
SINGA_API SingaStatus SingaModelPredict(const SingaModel* model, const SingaData* data,
                                        const SingaCallbacks* callbacks, SingaValues** values);
/* Returns the features that the model's head reads. The first call opens the model's file again,
 * unless the model was loaded with "embed". */
SINGA_API SingaStatus SingaModelEmbed(const SingaModel* model, const SingaData* data,
                                      const SingaCallbacks* callbacks, SingaValues** values);
/* For a model of masks and one image: returns the class of each pixel, as [height, width]. */
SINGA_API SingaStatus SingaModelSegment(const SingaModel* model, const SingaData* image,
                                        SingaValues** mask);
/* For a classifier: fills `classes` with the number of each sample's class, which is the likeliest
 * unless training has chosen a threshold. */
SINGA_API SingaStatus SingaModelChooseClasses(const SingaModel* model,
                                              const SingaValues* probabilities, int32_t* classes);
SINGA_API void SingaValuesFree(SingaValues* values);

/* For a forecast: returns what follows each series of the table, as JSON with a list for each
 * column. */
SINGA_API SingaStatus SingaModelForecast(const SingaModel* model, const SingaData* history,
                                         char** json);
/* Returns what `singa test --json` prints. Null data means the test or validation data of the
 * run. If that was in memory, the job that has trained must still be there.
 */
SINGA_API SingaStatus SingaModelTest(const SingaModel* model, const SingaData* data,
                                     const char* options, const SingaCallbacks* callbacks,
                                     char** json);
/* Continues a "prompt" or answers a "chat" of the options, and streams the text to `on_text`.
 * `result` may be null, or gets JSON with "text", "finished" and "truncated". */
SINGA_API SingaStatus SingaModelGenerate(const SingaModel* model, const char* options,
                                         const SingaCallbacks* callbacks, char** result);

/* Writes a model for another program, as `singa export` does. */
SINGA_API SingaStatus SingaExport(const char* model, const char* path, const char* options,
                                  const SingaCallbacks* callbacks);

/* NOLINTEND(modernize-use-using,performance-enum-size,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* SINGA_C_API_H_ */
