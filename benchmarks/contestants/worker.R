# The counterpart of worker.py: same files, same repeats. The contestant defines work and read.
folder <- commandArgs(trailingOnly = TRUE)[1]
task <- jsonlite::read_json(file.path(folder, "task.json"))
table <- read.csv(file.path(folder, "table.csv"), stringsAsFactors = TRUE)
now <- function() as.numeric(Sys.time())

start <- now()
suppressPackageStartupMessages(library(task$library, character.only = TRUE))
loading <- now() - start
source(file.path("benchmarks", "contestants", paste0("with_", task$library, ".R")))

spent <- 0
for (seed in 0:task$repeats) {
  start <- now()
  fit <- work(seed + task$seed)
  seconds <- now() - start
  writeBin(as.vector(t(read(fit))), file.path(folder, paste0(seed, ".bin")))
  line <- list(seconds = seconds + if (seed == 0) loading else 0, loading = loading)
  cat(jsonlite::toJSON(line, auto_unbox = TRUE, digits = NA), "\n",
    file = file.path(folder, "fits.jsonl"), append = TRUE
  )
  if (seed > 0) spent <- spent + seconds
  if (spent > task$enough) break
}
