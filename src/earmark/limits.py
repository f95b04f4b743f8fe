"""Every bound that Earmark enforces. docs/limits.md says what each one means to a user."""

BODY_BYTES = 32 * 1024 * 1024
# The values in a body, which bound the work that it asks for. Some calls bring long lists of cheap ones.
BODY_VALUES = 50_000
PLACEMENT_VALUES = 30_000
LISTED_VALUES = 300_000
NOVA_VALUES = 150_000
REPORT_VALUES = 100_000
# The bytes that a body may have, for each value that it may have.
VALUE_BYTES = 128
HEAD_BYTES = 256 * 1024
PIPELINED_REQUESTS = 100
# What slow callers may hold between them, in requests and answers that are under way.
SLOW_BYTES = 256 * 1024 * 1024
STALLED_SECONDS = 60
TREE_DEPTH = 8
NAME_LENGTH = 200
PROJECTS = 50_000
PROJECT_DEPTH = 16
QUOTA_KEYS = 64
QUOTA_AMOUNT = 10**15
# Of an answer on accounts: its rows, the steps of its period, and the two multiplied.
USAGE_PAGE = 10_000
USAGE_STEPS = 1000
USAGE_CELLS = 50_000
PROJECTS_OF_HOST = 64
PRIORITY = 10**9
# The largest integer that OpenStack Placement stores, so that any fleet can be exported to it.
AMOUNT = 2**31 - 1
BATCH_CLAIMS = 1000
DEVICES_IN_BATCH = 10_000
PARTS = 64
DEVICES_IN_CLAIM = 128
# Of one entry of `devices`: its alternatives, and the models that it names.
ALTERNATIVES = 16
# Entries of one claim whose profile is left to the search.
NEEDS_IN_CLAIM = 16
AMOUNTS_IN_CLAIM = 256
GROUPS_IN_CLAIM = 64
TIGHTEST_SCOPES = 8
NAMES_IN_FILTER = 256
LABELS = 256
CARDS_IN_HOST = 256
SETS_IN_FABRIC = 64
CARDS_IN_SET = 32
IOMMU_GROUPS_IN_HOST = 256
FUNCTIONS_IN_IOMMU_GROUP = 64
NODES_IN_HOST = 64
CPUS_IN_HOST = 8192
THREADS_IN_CORE = 8
PROVIDERS_IN_HOST = 1024
# Traits, aggregates, classes, VFs and profiles, on all of its providers and cards.
NAMES_IN_HOST = 20_000
CARD_SLOTS = 4096
CARD_STARTS = 1024
PAGE = 1000
# Records that one page of a listing passes over or shows: hosts, providers, cards, claims and devices.
PAGE_WORK = 20_000
QUEUED_OPERATIONS = 20_000
SEARCH_STEPS = 200_000
SEARCH_SECONDS = 15.0
# Of the Placement API: candidates in one answer, request groups in one query, and the mappings that repeat an
# allocation which are passed over, on one host, in search of a new allocation.
CANDIDATES = 100_000
CANDIDATE_MAPPINGS = 1_000_000  # candidates in one answer, times the query's groups
CANDIDATE_GROUPS = 256
CANDIDATE_REPEATS = 1000
# New candidates and providers that a query may visit in one turn, and the turns that it may take.
CANDIDATE_WORK = 5000
CANDIDATE_TURNS = 1000
# Providers and allocations that the renaming of a resource class rewrites, in its one commit.
RENAMED_RECORDS = 2000
TTL_SECONDS = 366 * 24 * 3600
NOVA_HOSTS = 200_000
# Providers of allocation candidates checked in one call of the Nova filter. The claim checks any beyond.
NOVA_CANDIDATES = 5000
NOVA_MEMBERS_IN_TURN = 1000
# How long a Nova instance that holds nothing stays in its group, and how stale a list of members may be.
NOVA_MEMBERSHIP_SECONDS = 24 * 3600
NOVA_LIST_SECONDS = 3600
# How long advice to an instance that has yet to claim steers others elsewhere.
NOVA_SUGGESTION_SECONDS = 60
DEVICES_IN_HOST = 16_384
EVIDENCE_BYTES = 4 * 1024 * 1024
POLL_SECONDS = 50
SILENT_SECONDS = 90
FILE_BYTES = 256 * 1024 * 1024
# Counted with every YAML alias expanded.
FILE_VALUES = 10_000_000
REPLAY_REQUESTS = 5_000_000
METRIC_LABEL_VALUES = 500
PLAN_MOVES = 10_000
# Placements tried for one plan or one capacity answer.
PLAN_TRIES = 40_000
PLAN_SECONDS = 30.0
QUEUED_PLANS = 8
HOSTS_IN_WAVE = 256
ROLLOUTS_IN_HOST = 16
TESTS_IN_SELECTOR = 20
ADDED_HOSTS = 10_000
TOKEN_SECONDS = 3660 * 24 * 3600
TAGS = 32
DURATION_SECONDS = 3660 * 24 * 3600
# The year 2200, so that a time in milliseconds is not taken for one in seconds.
LAST_MOMENT = 7_258_118_400
# How long a claim has to leave after a notice, unless it asks for another `grace`.
GRACE_SECONDS = 120
LONGEST_GRACE_SECONDS = 3600
ENDED_REQUEST_SECONDS = 24 * 3600
PENDING_REQUESTS = 250_000
BOOKINGS = 5000
BOOKINGS_ON_HOST = 500
# What the members of one project may ask. The counts of calls and of bytes written are for each replica.
MEMBER_TOKEN_SECONDS = 90 * 24 * 3600
MEMBER_CLAIMS = 10_000
MEMBER_GROUPS = 1000
MEMBER_REQUESTS = 1000
MEMBER_SPEC_BYTES = 8 * 1024
MEMBER_BODY_BYTES = 1024 * 1024
MEMBER_CALLS = 512
MEMBER_FOLLOWERS = 64
MEMBER_SEARCH_SECONDS = 5.0
MEMBER_GRACE_SECONDS = 300
MEMBER_BYTES_AT_ONCE = 64 * 1024 * 1024
MEMBER_BYTES_A_SECOND = 10 * 1024
