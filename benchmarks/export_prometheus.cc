#include "benchmarks/export.h"
#include "config.h"

#ifdef HAVE_PROMETHEUS_CPP

#include <fstream>
#include <prometheus/counter.h>
#include <prometheus/family.h>
#include <prometheus/text_serializer.h>

using Counters = prometheus::Family<prometheus::Counter>;

void *export_peer_open(size_t keys)
{
	auto *family = new Counters(EXPORT_NAME, "Requests.", {});
	char key[EXPORT_KEY_SIZE];

	for (size_t i = 0; i < keys; i++) {
		export_key(key, i);
		family->Add({ { "key", key } }).Increment(static_cast<double>(export_value(i)));
	}
	return family;
}

void export_peer_write(void *peer, const char *path)
{
	std::ofstream file(path);

	prometheus::TextSerializer().Serialize(file, static_cast<Counters *>(peer)->Collect());
}

void export_peer_close(void *peer)
{
	delete static_cast<Counters *>(peer);
}

#else

void *export_peer_open(size_t)
{
	return nullptr;
}

void export_peer_write(void *, const char *)
{
}

void export_peer_close(void *)
{
}

#endif
