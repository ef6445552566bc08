#include "server/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

tf_server_options tf_options = {
    .port = -1, .port_end = -1, .key = "", .name = "", .session_fd = -1};

enum { DEFAULT_TRACKER_PORT = 9190 };

static const char HELP[] =
    "Offers this machine's devices for tuning.\n"
    "Usage: tunefleet server [OPTIONS]     (on a board: tunefleet-server [OPTIONS])\n\n"
    "  --tracker HOST:PORT   join this tracker; with --key alone, TVM_TRACKER_HOST and _PORT\n"
    "  --key KEY             the name under which clients ask for boards like this one\n"
    "  --name NAME           tells apart several servers that one machine runs on purpose\n"
    "  --host HOST           listen here (default: loopback, or the way to the tracker)\n"
    "  --port PORT           listen on this port (default: 9090, or any with a tracker)\n"
    "  --port-end PORT       if that port is taken, try the following ones below this\n"
    "  --custom-addr HOST    the address that clients should dial, with an optional :PORT\n"
    "  --token-file FILE     the fleet token (default: TUNEFLEET_TOKEN, or else\n"
    "                        ~/.config/tunefleet/token)\n"
    "  --trust CIDR          admit peers without the token, such as stock TVM; repeatable\n"
    "  --work-dir DIR        where uploads go (default: the temporary folder)\n"
    "  --load-library FILE   load this library before any kernel; repeatable\n"
    "  --tvm-runtime FILE    TVM's libtvm_runtime.so, for its GPU modules and whole models\n"
    "                        (default: TUNEFLEET_TVM_RUNTIME)\n"
    "  --bitstream FILE      on a Zynq board, the .bit file of VTA (default: ~/.vta_cache's)\n"
    "  --vta-simulator       offer VTA's simulator, whose times are modelled\n"
    "  --silent              print only fatal errors\n";

static const struct option FLAGS[] = {
    {"tracker", required_argument, NULL, 't'},
    {"key", required_argument, NULL, 'k'},
    {"name", required_argument, NULL, 'n'},
    {"host", required_argument, NULL, 'H'},
    {"port", required_argument, NULL, 'p'},
    {"port-end", required_argument, NULL, 'e'},
    {"custom-addr", required_argument, NULL, 'a'},
    {"token-file", required_argument, NULL, 'f'},
    {"trust", required_argument, NULL, 'T'},
    {"work-dir", required_argument, NULL, 'w'},
    {"load-library", required_argument, NULL, 'l'},
    {"tvm-runtime", required_argument, NULL, 'r'},
    {"bitstream", required_argument, NULL, 'b'},
    {"vta-simulator", no_argument, NULL, 'v'},
    {"silent", no_argument, NULL, 's'},
    {"session-fd", required_argument, NULL, 'S'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static int parse_number(const char *flag, const char *text, int most, int *out, tf_error *error) {
  char *end;
  long number = strtol(text, &end, 10);
  if (end == text || *end || number < 0 || number > most) {
    return tf_fail(error, "%s needs a number from 0 to %d, not '%s'", flag, most, text);
  }
  *out = (int)number;
  return 0;
}

/* HOST, HOST:PORT, [IPV6]:PORT or a bare IPV6. */
static int parse_tracker(const char *text, tf_error *error) {
  const char *host = text, *colon = strrchr(text, ':'), *bracket = strchr(text, ']');
  size_t length = strlen(text);
  if (text[0] == '[' && bracket) {
    host++;
    length = (size_t)(bracket - host);
    colon = bracket[1] ? bracket + 1 : NULL;
  } else if (colon && colon == strchr(text, ':')) {
    length = (size_t)(colon - text);
  } else {
    colon = NULL;
  }
  snprintf(tf_options.tracker_host, sizeof tf_options.tracker_host, "%.*s", (int)length, host);
  tf_options.tracker_port = DEFAULT_TRACKER_PORT;
  /* The resolver would read a bare number as an IPv4 address. */
  int is_number = strspn(host, "0123456789") >= length && !(length == 1 && host[0] == '0');
  if (is_number || strchr(text, '/') ||
      (colon && parse_number("", colon + 1, 65535, &tf_options.tracker_port, error)) ||
      !tf_options.tracker_port) {
    return tf_fail(error, "--tracker needs HOST:PORT or [IPV6]:PORT, not '%s'", text);
  }
  return 0;
}

/* Stock peers split keys at spaces and colons, and search JSON for them unescaped. */
static int parse_word(const char *flag, const char *text, const char **out, tf_error *error) {
  int plain = strlen(text) <= TF_MAX_KEY && !strpbrk(text, ":\"\\");
  for (const char *at = text; *at; at++) plain &= *at > ' ' && *at <= '~';
  *out = text;
  if (plain) return 0;
  return tf_fail(error,
                 "%s takes up to %d ASCII characters, with no space, colon, quote or backslash",
                 flag, TF_MAX_KEY);
}

static int apply(int flag, char *value, tf_error *error) {
  tf_server_options *o = &tf_options;
  struct stat about;
  if ((flag == 'T' ? o->trusted_count : flag == 'l' ? o->library_count : 0) == TF_MAX_LISTED) {
    return tf_fail(error, "--trust and --load-library may each be given %d times", TF_MAX_LISTED);
  }
  switch (flag) {
    case 't':
      return parse_tracker(value, error);
    case 'k':
      return parse_word("--key", value, &o->key, error);
    case 'n':
      return parse_word("--name", value, &o->name, error);
    case 'p':
      return parse_number("--port", value, 65535, &o->port, error);
    case 'e':
      return parse_number("--port-end", value, 65536, &o->port_end, error);
    case 'S':
      return parse_number("--session-fd", value, 1 << 30, &o->session_fd, error);
    case 'T':
      if (!tf_network_parse(value, &o->trusted[o->trusted_count++])) return 0;
      return tf_fail(error, "--trust needs a network such as 192.168.1.0/24, not '%s'", value);
    case 'w':
      o->work_dir = value;
      if (!stat(value, &about) && S_ISDIR(about.st_mode) && !access(value, W_OK | X_OK)) return 0;
      return tf_fail(error, "--work-dir %s is not a folder that can be written", value);
    case 'H':
      if (value[0] == '[') value[strcspn(value, "]")] = 0;
      o->host = value + (value[0] == '[');
      return 0;
    case 'a':
      o->custom_address = value;
      return 0;
    case 'f':
      o->token_file = value;
      return 0;
    case 'l':
      o->libraries[o->library_count++] = value;
      return 0;
    case 'r':
      o->tvm_runtime = value;
      return access(value, R_OK) ? tf_fail(error, "--tvm-runtime %s cannot be read", value) : 0;
    case 'b':
      if (access(value, R_OK)) return tf_fail(error, "--bitstream %s cannot be read", value);
      return setenv("TUNEFLEET_VTA_BITSTREAM", value, 1);
    case 'v':
      return setenv("TUNEFLEET_VTA_SIMULATOR", "1", 1);
    case 's':
      o->silent = 1;
      return 0;
    default:
      fputs(HELP, stdout);
      exit(0);
  }
}

static int tracker_from_environment(tf_error *error) {
  const char *host = getenv("TVM_TRACKER_HOST"), *port = getenv("TVM_TRACKER_PORT");
  if (!host || !*host) return 0;
  if (parse_tracker(host, error)) return -1;
  if (!port || !*port) return 0;
  return parse_number("TVM_TRACKER_PORT", port, 65535, &tf_options.tracker_port, error);
}

int tf_options_parse(int argc, char **argv, tf_error *error) {
  for (int flag; (flag = getopt_long(argc, argv, ":h", FLAGS, NULL)) != -1;) {
    if (flag == ':') return tf_fail(error, "%s needs a value", argv[optind - 1]);
    if (flag == '?') return tf_fail(error, "unknown option %s; see --help", argv[optind - 1]);
    if (apply(flag, optarg, error)) return -1;
  }
  if (optind < argc) return tf_fail(error, "unexpected '%s'; see --help", argv[optind]);
  /* Over a network, a simulator that nobody asked for would be taken for a board. */
  if (tf_options.session_fd < 0) setenv("TUNEFLEET_VTA_SIMULATOR", "0", 0);
  if (tf_options.key[0] && !tf_options.tracker_port) return tracker_from_environment(error);
  if (tf_options.tracker_port && !tf_options.key[0]) {
    return tf_fail(error, "--tracker needs --key, the name under which clients ask for this board");
  }
  return 0;
}

int tf_is_trusted(const tf_address *address) {
  for (int i = 0; i < tf_options.trusted_count; i++) {
    if (tf_network_contains(&tf_options.trusted[i], address)) return 1;
  }
  return 0;
}

void tf_say(const char *format, ...) {
  if (tf_options.silent) return;
  char line[1200];
  va_list args;
  va_start(args, format);
  vsnprintf(line, sizeof line, format, args);
  va_end(args);
  for (char *at = line; *at; at++) {
    if ((unsigned char)*at < ' ') *at = ' '; /* Peers' text must not steer the terminal. */
  }
  fprintf(stderr, "tunefleet-server: %s\n", line);
}
