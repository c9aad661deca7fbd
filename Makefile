PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
NEWEST_PYTHON ?= PYENV_VERSION=3.15 python3.15
BIN := .venv/bin
BENCH ?= page
GB ?= 5
SEAWEEDFS := .cache/seaweedfs
.PHONY: install demo test test-quality test-cluster test-bounds test-lake test-newcomer test-transformers test-connect test-yarn test-newest test-arm lint bench bench-scale dist

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	$(BIN)/python -m spark_emb.engines.spark.java >/dev/null 2>&1 || $(BIN)/python tools/conda_install.py .venv/conda 'openjdk=25'
	touch $@

.venv/.test-extra .venv/.bench-extra: .venv/.gensim

.venv/.gensim: | .venv/.installed
	tools/install_gensim.sh $(BIN)/python
	touch $@

.venv/.%-extra: .venv/.installed
	$(BIN)/pip install -q -e '.[$*]'
	touch $@

# An environment beside .venv: $(call environment,FOLDER,REQUIREMENTS)
environment = $(PYTHON) -m venv $(1) && $(1)/bin/pip install -q $(2) && touch $(1)/.installed
WITH_JAVA = JAVA_HOME="$$($(BIN)/python -m spark_emb.engines.spark.java)"

demo: install
ifndef INPUT
	$(BIN)/python -m benchmarks.tweet_dump .cache/demo/tweets
endif
	$(BIN)/spark-emb train "$(or $(INPUT),.cache/demo/tweets)" --output .cache/demo/model --overwrite
	$(BIN)/python tools/demo_neighbors.py .cache/demo/model
	$(BIN)/spark-emb train "$(or $(INPUT),.cache/demo/tweets)" --output .cache/demo/model --overwrite --engine spark
	$(BIN)/python tools/demo_neighbors.py .cache/demo/model

test: .venv/.test-extra
	$(BIN)/pytest -q -n 2 --dist worksteal tests/test_*.py tests/reading

test-quality: .venv/.test-extra
	$(BIN)/pytest -q tests/quality

test-cluster: .venv/.test-extra
	$(BIN)/pytest -q tests/cluster

test-newcomer: dist .venv/.test-extra .venv/.examples-extra
	$(BIN)/pytest -q tests/newcomer

test-bounds: .venv/.test-extra
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -q tests/test_*kernels.py tests/test_averaging.py tests/test_tokenizers.py

# The newest Spark that both Delta and Iceberg support, and a Java that it runs on.
LAKE_JAVA ?= $(firstword $(wildcard /usr/lib/jvm/java-21-* /usr/lib/jvm/java-17-*))
.cache/lake/.installed: pyproject.toml
	$(call environment,.cache/lake,-e . pytest hypothesis psutil 'pyspark==4.1.*')

.cache/airflow/.installed:
	$(call environment,.cache/airflow,'apache-airflow-core>=3.2' apache-airflow-providers-apache-spark)

$(SEAWEEDFS)/bin/weed: | install
	$(BIN)/python tools/conda_install.py $(SEAWEEDFS) seaweedfs

test-lake: dist .cache/lake/.installed .cache/airflow/.installed $(SEAWEEDFS)/bin/weed
	JAVA_HOME="$(LAKE_JAVA)" .cache/lake/bin/pytest -q tests/lake

test-connect: .venv/.test-extra .venv/.connect-extra
	$(BIN)/pytest -q tests/connect

HADOOP = $(shell basename .venv/lib/*/site-packages/pyspark/jars/hadoop-client-api-*.jar .jar | cut -d- -f4)
MINI_CLUSTER = org.apache.hadoop:hadoop-client-minicluster:$(HADOOP) org.bouncycastle:bcprov-jdk18on:1.78.1 \
  org.bouncycastle:bcpkix-jdk18on:1.78.1 org.bouncycastle:bcutil-jdk18on:1.78.1 \
  org.junit.platform:junit-platform-console-standalone:1.10.2

.cache/yarn/.installed: .venv/.installed
	rm -rf .cache/yarn
	for jar in $(MINI_CLUSTER); do mvn -q dependency:copy -DoutputDirectory=.cache/yarn -Dartifact=$$jar || exit; done
	touch $@

test-yarn: dist .venv/.test-extra .cache/yarn/.installed
	$(BIN)/pytest -q tests/yarn

# The newest Python that numba supports. h5py has no build for it, so ELMo's tests are left out.
.cache/newest/.installed: pyproject.toml
	$(NEWEST_PYTHON) -m venv .cache/newest
	tools/install_gensim.sh .cache/newest/bin/python
	.cache/newest/bin/pip install -q -e '.[index,plot]' fasttext hypothesis playwright psutil pytest pytest-xdist
	touch $@

test-newest: install .cache/newest/.installed
	$(WITH_JAVA) .cache/newest/bin/pytest -q -n 2 --dist worksteal $(filter-out %_elmo.py,$(wildcard tests/test_*.py)) tests/reading

.cache/arm/python: | install
	tools/arm_python.sh $(BIN)/python .cache/arm

# Needs Debian, with qemu-user-static.
test-arm: .cache/arm/python
	.cache/arm/python -m pytest -q --noconftest tests/test_*kernels.py tests/test_averaging.py

.cache/transformers/.installed: pyproject.toml
	$(call environment,.cache/transformers,-e '.[transformers]' pytest hypothesis psutil sentence-transformers)

test-transformers: install .cache/transformers/.installed
	$(WITH_JAVA) .cache/transformers/bin/pytest -q tests/pretrained

lint: .venv/.lint-extra
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/.bench-extra
	$(BIN)/python -m benchmarks.$(BENCH)

bench-scale: .venv/.bench-extra
	$(BIN)/python -m benchmarks.scale dump --gigabytes $(GB)

dist: install
	$(BIN)/python tools/pack.py
