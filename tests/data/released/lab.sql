-- A user's token: eg_EoXuz-Cg1XIfknhRs1YM8ZJg1zosqija-dCb_wvX-tw
BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('17fae953-5d9f-4d96-aefb-798d529366ef','1',1798357439000,1798357439000,'edgegauge');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE lab_challenges (
	name TEXT NOT NULL, 
	device_class TEXT NOT NULL, 
	daily_quota INTEGER NOT NULL, 
	metric TEXT NOT NULL, 
	arguments TEXT NOT NULL, 
	files TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE lab_chunks (
	sha256 TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (sha256, number)
);
CREATE TABLE lab_devices (
	name TEXT NOT NULL, 
	device_class TEXT NOT NULL, 
	description TEXT NOT NULL, 
	session TEXT, 
	beats BIGINT NOT NULL, 
	out_because TEXT, 
	failures INTEGER NOT NULL, 
	usual_control_ms DOUBLE, 
	control_ms DOUBLE, 
	PRIMARY KEY (name)
);
INSERT INTO "lab_devices" VALUES('vm/local','amd-epyc','AMD EPYC, 2 cores','92481c808dcfba0b',8,NULL,0,0.22152,0.22152);
CREATE TABLE lab_jobs (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	title TEXT NOT NULL, 
	device_class TEXT NOT NULL, 
	challenge TEXT, 
	is_charged BOOLEAN NOT NULL, 
	state TEXT NOT NULL, 
	ticket INTEGER NOT NULL, 
	tries INTEGER NOT NULL, 
	device TEXT, 
	message TEXT, 
	private_message TEXT, 
	submitted DOUBLE NOT NULL, 
	started DOUBLE, 
	finished DOUBLE, 
	arguments TEXT NOT NULL, 
	files TEXT NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(owner) REFERENCES lab_users (name), 
	FOREIGN KEY(challenge) REFERENCES lab_challenges (name)
);
INSERT INTO "lab_jobs" VALUES(1,'838ad519f86d950e','tester','run','zoo:mobilenet_v1_0.25_96','amd-epyc',NULL,0,'done',1,1,'vm/local','litert runs zoo:mobilenet_v1_0.25_96 in 2.37 ms.',NULL,1.79835743516682267191e+09,1.79835744084061622616e+09,1.79835744311255240441e+09,'{"models": ["zoo:mobilenet_v1_0.25_96"], "runtimes": ["litert"], "runs": 2, "warmup": 0}','{}');
INSERT INTO "lab_jobs" VALUES(2,'775655c83422b4d5','tester','run','zoo:mobilenet_v1_0.25_96','amd-epyc',NULL,0,'queued',1,0,NULL,NULL,NULL,1.7983574458761172294e+09,NULL,NULL,'{"models": ["zoo:mobilenet_v1_0.25_96"], "runtimes": ["litert:builtin"], "runs": 1, "warmup": 0}','{}');
CREATE TABLE lab_results (
	job TEXT NOT NULL, 
	record BLOB NOT NULL, 
	PRIMARY KEY (job), 
	FOREIGN KEY(job) REFERENCES lab_jobs (id)
);
INSERT INTO "lab_results" VALUES('838ad519f86d950e',X'1F8B0800C3C1306B04FF85574D6FE33610BDF75718BAD65129529FBE156D6F2DD0C35E8A6021D012651391442D4539F606F9EF7D435A76B2415360118BC3E170E6CD9B19EE4BF4A4C736DA457619A36DD4193B4817ED926DA4DA833AC8E5A0B0C9E22466D86EAC924E913A673C7F48F8032FBEB06297A63B96FCCCD88E91D6209BA31ED51CED1E5F2227ED41C162D49B46F6D89D2FB35303047FEA7139436055AFE44CD714B188D943D73C9C8A4A60475A1872AA718BA5ED7399D7790A79AB4EBA81645CFA1E4E4D0B367FFDEBF7CD1F7FFFF31BB61B63E9721EBE6A0A30F872DD7864DBE42BB979AE9F8EDF839957083A04879B48379A6795D69C7C389DE9A71B24FD4DF226C8B28477B7AFFA348EFABEDA432DA20BD460ECA5DE5F9C7727E385C8448E93DB68BAB8A319E1B68893242E70560D4B1FB0ED643FAB2DE1F5A4DAE0E1CB2B8E2CF311EBAB35460E37661824652F00312BE7F47880FF2FD1AC284D6C1B393DDC90428E032E147A588493CFD20ECBE4F52D9CB8195C662735DCBC026D4C5F3BF36EF92C35D1A56431EE2297EB86FEE29A7086AE370B5472AFE14CAFAC1CEFC9EBA4EE6BDDD5736F9E950DA710EC605AD553225EA2515200D177637683D9EB5E8DCAD5A7A46631CFEA2A07741F2966164B577C76683E4A9EE5D0E1795B657923F695AC1A29CA0634686451A5ADEC20CD2A56148D6A4B56B2AACB4B96EF559AB7A5AA58DE28E9F970CD4952166595A7F72A8A5CD783BF7071199D0592941367176477D687D1B36D054A8FD3E2DE45EC2538DBBACB44C174BD914E1019E13B491E936D95D33F012E7C5BE4E8F477E934F12A807F92FD42D48B0E008D12DB6E26EDAB69DE6ED8C6994D12118F66394C3D2966548D9DB2CA672822E7ADDBDD45DB688F4AED11C827E0FE128E919F0D18BBF4A4AC4798429D9F00C176F507AEE25294C37E41B371F5AC1AE36B35B87F5BA2F98892E86E70F5E1839A4364841C2269A5936BF4567D5BB455831A3DAED81D4D508CBE1CF5BCF11CDBE0E3969CDD46BB7943949D37D2AA0DBA5DBFDDA0C2BC1C34A6146D0625C70D4CA1C71DE2E82B0168CD3339F01269EA8DFF45D53B30FEEA4F3401D10752A35E432D5FD3029D93B2B34F77C4E3344E2069E0AC060804F92D0D544137E2593549A082F5B5CF3C1BFB4495B7F624C219C93A53CF46C7E9A9674FD61CAC44D30E89D1C3642CD85477D6DC847246BBA2D6B397685CF7AEE48E80911A30660A5A353E8211331155B17C797D459B9DA65EFF703E3A8FE3046370E07DC79FAC6AF435F26EF225F1F696EB774D7158D3F7F7E0D701404CC1D4395049D4237A0DDC10D42C8D93FD5BC1DD4960F0E1D206838E90365D1751101614C19A8828AD76C74139DD60FFEA239AA9A3F82343210195F95EAA2B3571B4378715239847F8C014996E51B9EB5965AD41CA448CEE94715E895454659171A11E728AE2D664D1749960155A579940A5CA455AA2C80395610D7781F2DE9B4FCBFEADB308149DA8AD0784C2E32C13190D34E295555E98C615C65C9EE1A24EDBD979218B0539984248736E6C2E5EFC8229D96A8996C5A1C04495938279065D62215856F282B1429485C873F5506CA3A33E1CA1CC9324CD591A672CE519631C3B5497EFCC0C34BA706F96B054F8791FEDD2589455813BA68AAD284F55B57E360655062388F11909048526ADE66BA8A2AAB294A27A3FD88B92F1B2047BA81CEFFC060B8D739E7CD74A0397898AD7E61666EB5DA0CEA1A85605D45C8769B72E5B0DF3E8E36F46274DDE60CC598DB7D575219B66B1B2B9ACEB9958BF2E88F2EB777394233DEF828DEB8C083549AD6C6CD5D93F09D6AA619E9CC83C556D9AA54591826D6BE67D2BCF8BAC28908B90771289BC600924E189E18F527D6014B4B51EE72078146951A2C50BCE39EA103F45413FA960622B3079B30A3F203B661D4B4AAC785582F0F8C92B26BEC2205E6E776B3EE3249D17BC90EC0D8A6B3AC9AFC79C31063B650E6E70902283FA7E992FC8B97F0362E8C06A48223A7D80E9757B0386DA59D07CA4D7A42F09329C6515AFF008788B4B915478FBD1CBC0D783C7A5442DA0703EC72565795122E8AAE41990488008050D74D22D6154C1F78257F40610054FB02A45927308139EA43FE2927AEEB3FF01262B52E69105D5398AACF801181653117F40C60F423FE6ED32F9FF245C69EF9B15210E3B88760C4F545A4DD2A196D77AA097925FBCFEF42FEB1F3D96960C0000');
CREATE TABLE lab_standings (
	challenge TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	job TEXT NOT NULL, 
	value DOUBLE NOT NULL, 
	accuracy DOUBLE NOT NULL, 
	mean_ms DOUBLE NOT NULL, 
	submitted DOUBLE NOT NULL, 
	PRIMARY KEY (challenge, owner), 
	FOREIGN KEY(challenge) REFERENCES lab_challenges (name), 
	FOREIGN KEY(owner) REFERENCES lab_users (name), 
	FOREIGN KEY(job) REFERENCES lab_jobs (id)
);
CREATE TABLE lab_tokens (
	sha256 TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	revoked DOUBLE, 
	PRIMARY KEY (sha256), 
	FOREIGN KEY(owner) REFERENCES lab_users (name)
);
INSERT INTO "lab_tokens" VALUES('20e2276b5f7196c65f112aa5fd6372918262186987b25f585314609b34897bd9','admin',1.79835743410515165327e+09,NULL);
INSERT INTO "lab_tokens" VALUES('75a4c753ae9908313469f27c35e84665e150d60464715a83b2482e6cfb0df058','tester',1.79835743411973667145e+09,NULL);
CREATE TABLE lab_uploads (
	owner TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	bytes BIGINT NOT NULL, 
	PRIMARY KEY (owner, sha256), 
	FOREIGN KEY(owner) REFERENCES lab_users (name)
);
CREATE TABLE lab_users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	stored_bytes BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "lab_users" VALUES('admin','admin',0);
INSERT INTO "lab_users" VALUES('tester','member',0);
CREATE TABLE lab_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT lab_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "lab_version" VALUES('0001');
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('838ad519f86d950e-1',1,'Device._attempt','null',NULL,NULL,1798357440834,1798357443117,'portable_json','edgegauge',1798357443000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('B4D70FC82F9F5A8C21EF16BDE446219B','class amd-epyc',NULL,1,NULL,NULL,1,0,0.15,1798357439000,1798357439654,'edgegauge',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('838ad519f86d950e-1','{"namedArgs":{},"positionalArgs":["838ad519f86d950e",1]}',1798357435000);
INSERT INTO "workflow_input" VALUES('775655c83422b4d5-1','{"namedArgs":{},"positionalArgs":["775655c83422b4d5",1]}',1798357445000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('838ad519f86d950e-1','null',NULL,1798357443000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('838ad519f86d950e-1','SUCCESS','attempt',NULL,NULL,NULL,NULL,NULL,NULL,'92481c808dcfba0b',1798357435000,1798357443000,'1',NULL,NULL,NULL,1,'class amd-epyc',NULL,NULL,NULL,1798357440000,NULL,1,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1798357443000,'null',NULL,NULL,0,'edgegauge','088b9d7e-bf21-449a-9043-1231ceb0403d',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('775655c83422b4d5-1','ENQUEUED','attempt',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798357445000,1798357445000,'1',NULL,NULL,NULL,0,'class amd-epyc',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'edgegauge','bdb9e607-6447-4a34-b942-0dbbe5ca3940',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX lab_jobs_by_owner ON lab_jobs (owner, number);
CREATE INDEX lab_jobs_by_state ON lab_jobs (state, device_class, number);
CREATE INDEX lab_jobs_by_day ON lab_jobs (owner, challenge, submitted);
CREATE INDEX lab_standings_by_value ON lab_standings (challenge, value);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
